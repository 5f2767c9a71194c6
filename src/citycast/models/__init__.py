"""The networks, as plain ``torch.nn.Module``s. To add a model, write its file and enter it in ``MODELS``."""

from citycast.models import stgcn
from citycast.models.base import Model
from citycast.models.rollout import rollout
from citycast.models.stgcn import STGCN, STGCNConfig

MODELS = {"stgcn": Model(STGCNConfig, stgcn.PRESETS)}
DEFAULT_MODEL = "stgcn"

__all__ = ["DEFAULT_MODEL", "MODELS", "STGCN", "STGCNConfig", "rollout"]
