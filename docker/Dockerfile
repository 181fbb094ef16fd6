# From the repository's root:
#   docker build -f docker/Dockerfile -t edge0 .
#   docker build -f docker/Dockerfile -t edge0:cuda --target cuda .

# Debian 12 or later, or Ubuntu 24.04 or later.
ARG BASE=debian:bookworm-slim
ARG CUDA_TOOLKIT=nvidia/cuda:12.8.1-devel-ubuntu22.04

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/edge0/bin:$PATH

FROM python AS toolchain
RUN apt-get update \
    && apt-get install --yes --no-install-recommends cmake g++ ninja-build python3-dev python3-venv \
    && python3 -m venv /opt/edge0 \
    && pip install --no-cache-dir --upgrade pip
COPY . /source

FROM python AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /models edge0 \
    && install --directory --owner edge0 --group edge0 /models
# Downloads and conversions go to the volume, so that the root can be read-only.
ENV XDG_CACHE_HOME=/models
VOLUME /models
USER 10001:10001
# The first start may download and convert a model.
HEALTHCHECK --interval=30s --timeout=10s --start-period=30m CMD ["edge0", "health"]
ENTRYPOINT ["edge0"]
CMD ["serve"]

FROM ${CUDA_TOOLKIT} AS cuda-toolkit

FROM toolchain AS cuda-build
RUN --mount=type=bind,from=cuda-toolkit,source=/usr/local/cuda,target=/usr/local/cuda \
    CUDACXX=/usr/local/cuda/bin/nvcc \
    pip install --no-cache-dir -C cmake.define.GGML_CUDA=ON /source \
    && mkdir /opt/edge0/cuda \
    && cp --no-dereference /usr/local/cuda/lib64/libcudart.so.* \
        /usr/local/cuda/lib64/libcublas*.so.* /opt/edge0/cuda

FROM runtime AS cuda
COPY --from=cuda-build /opt/edge0 /opt/edge0
# NVIDIA's container runtime mounts the driver.
ENV LD_LIBRARY_PATH=/opt/edge0/cuda:/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    EDGE0_DEVICE=CUDA0

FROM toolchain AS cpu-build
RUN pip install --no-cache-dir /source

FROM runtime AS cpu
COPY --from=cpu-build /opt/edge0 /opt/edge0
