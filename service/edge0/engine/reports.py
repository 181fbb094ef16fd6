"""What the runtime reports about itself and its models."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from edge0.assets import AssetFile
from edge0.engine.host.machine import SystemStatus
from edge0.engine.host.memory import MemorySnapshot, PlannedMemory
from edge0.engine.settings.generation import GenerationOverrides
from edge0.engine.settings.load import LoadConfiguration
from edge0.engine.settings.runtime import RuntimeConfiguration
from edge0.engine.turn.results import ExpertActivity, GenerationProgress


class Ability(StrEnum):
    GENERATE = auto()
    SCORE = auto()
    EMBED = auto()
    RERANK = auto()


@dataclass(frozen=True)
class LoadPlan:
    configuration: LoadConfiguration
    planned: tuple[PlannedMemory, ...]  # with the pages that its turns are sure to find
    fits: bool
    needed_bytes: int  # the least budget that holds this plan beside what is loaded


@dataclass(frozen=True)
class ModelDescription:
    name: str
    architecture: str
    context: int
    thinking_supported: bool
    tools_supported: bool
    recommended: GenerationOverrides
    loading: LoadConfiguration
    assets: tuple[AssetFile, ...]
    expert_activity: ExpertActivity  # since loading
    abilities: tuple[Ability, ...]
    embedding_size: int  # 0 unless it embeds
    adapters: tuple[str, ...]  # those of the runtime that fit it


@dataclass(frozen=True)
class Progress:
    progress: GenerationProgress
    running: int
    waiting: int


@dataclass(frozen=True)
class Instance:
    id: str
    started: datetime
    version: str


@dataclass
class Totals:
    turns: int = 0
    refusals: int = 0
    input_tokens: int = 0
    reused_tokens: int = 0
    generated_tokens: int = 0


@dataclass(frozen=True)
class Status:
    instance: Instance
    runtime: RuntimeConfiguration
    models: tuple[ModelDescription, ...]
    sessions: int
    memory: MemorySnapshot
    system: SystemStatus
    progress: GenerationProgress
    totals: Totals
