"""The networks, as plain ``torch.nn.Module``s. To add a model, write its file and enter it in ``MODELS``."""

from citycast.models.base import ModelConfig
from citycast.models.boosting import LightGBMConfig
from citycast.models.citynet.network import CityNetConfig
from citycast.models.digestnet import DigestNetConfig
from citycast.models.lstm import LSTMConfig
from citycast.models.stgcn import STGCNConfig
from citycast.models.stmgcn import STMGCNConfig
from citycast.models.stsgcn import STSGCNConfig

MODELS: dict[str, type[ModelConfig]] = {
    "citynet": CityNetConfig,
    "digestnet": DigestNetConfig,
    "stgcn": STGCNConfig,
    "stsgcn": STSGCNConfig,
    "stmgcn": STMGCNConfig,
    "lstm": LSTMConfig,
    "lightgbm": LightGBMConfig,
}
