"""Models as files: opening them, and getting them from a hub or a checkpoint."""

from edge0.assets.adapters import AdapterAssets, open_adapter
from edge0.assets.cache import DEFAULT_MODEL, default_cache_dir, locate, model_name, pull
from edge0.assets.manifest import AssetFile
from edge0.assets.model_assets import ModelAssets, is_ready, open_assets
from edge0.assets.progress import Progress

__all__ = [
    "DEFAULT_MODEL",
    "AdapterAssets",
    "AssetFile",
    "ModelAssets",
    "Progress",
    "default_cache_dir",
    "is_ready",
    "locate",
    "model_name",
    "open_adapter",
    "open_assets",
    "pull",
]
