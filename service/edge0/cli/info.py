"""`edge0 info`"""

from typing import TYPE_CHECKING

from edge0.cli.connection import QUERY_SECONDS, Connection
from edge0.cli.grouping import grouped
from edge0.cli.terminal import table

if TYPE_CHECKING:
    from edge0.engine import Capabilities
    from edge0_client.edge0_pb2 import QueryCapabilitiesResponse


@grouped
def info(connection: Connection) -> None:
    """Show versions and devices, here or on --server."""
    if connection.server:
        with connection.open(QUERY_SECONDS) as client:
            print(_describe(client.capabilities()))
    else:
        from edge0.engine import query_capabilities

        print(_describe(query_capabilities()))


def _describe(build: "Capabilities | QueryCapabilitiesResponse") -> str:
    return table(
        [
            ("edge0", build.engine_version),
            ("Commit", build.source_commit),
            ("GGML", build.ggml_version),
            ("Architectures", ", ".join(build.architectures)),
            ("CPU kernels", build.cpu_kernels),
            *(("Device", f"{d.name} ({d.backend}): {d.description}") for d in build.devices),
        ]
    )
