"""How a network is trained, and the published recipes."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from citycast.core.settings import SettingsGroup, setting

type Share = Annotated[float, Field(gt=0, le=1)]
type Loss = Literal["mae", "mse", "rmse", "huber", "poisson", "quantile"]
type ScheduleName = Literal["one-cycle", "plateau", "step", "polynomial", "constant"]


class Recipe(SettingsGroup):
    """Training settings, described in docs/settings.md. None means that citycast chooses, or does without."""

    epochs: PositiveInt | None = setting(None, "Passes over the training windows, unless validation stalls.", "N")
    time_limit: PositiveFloat | None = setting(None, "Finish training and calibration within this time.", "SECONDS")
    patience: PositiveInt | None = setting(10, "Stop after this many validations without a new best.")
    seed: Annotated[int, Field(ge=0, lt=2**63)] = setting(0, "Seeds all that is random in a fit.", "N")
    batch_size: PositiveInt | None = setting(
        None, "Windows in an update. By default 2 to 32, as the sensors allow.", "N"
    )

    loss: Loss | None = setting(None, "By default mae, or for counts mse. CityNet adds it to its pinball loss.", True)
    loss_units: Literal["scaled", "original"] = setting("scaled", "Whether the loss is of z-scores.")
    huber_delta: PositiveFloat = setting(1.0, "In the loss's units.")

    optimizer: Literal["adamw", "adam", "rmsprop", "muon"] = setting("adamw", "How gradients become updates.")
    learning_rate: PositiveFloat = setting(3e-3, "The highest learning rate.", "RATE")
    weight_decay: NonNegativeFloat | None = setting(None, "By default 0.15 for adamw and muon, and otherwise 0.")
    clip: PositiveFloat | None = setting(1.0, "The largest gradient norm.")
    schedule: ScheduleName = setting("one-cycle", "How the learning rate moves.")
    decay_factor: Share = setting(0.5, "What the step and plateau schedules multiply the rate by.")
    decay_epochs: PositiveInt = setting(5, "The epochs, or validations without a new best, between decays.")
    averaging: Share | None = setting(None, "Keep a moving average of the weights over this share of training.")

    device: str = setting("auto", "Where the network runs: cpu, cuda, cuda:N, or a GPU if there is one.", "NAME")
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "Of training; auto is by the hardware.")
    compile: bool = setting(False, "Run the network and its loss through torch.compile.")
    checkpoint_every: NonNegativeFloat = setting(30, "The seconds between checkpoints.")


RECIPES: dict[str, dict[str, Any]] = {
    "default": {},
    "citynet": {"optimizer": "muon", "learning_rate": 1e-3, "weight_decay": 0.0, "precision": "float32"},
    "digestnet": {"optimizer": "muon", "learning_rate": 4e-3, "averaging": 0.15},
    "module": {"precision": "float32"},
    "paper": {
        "epochs": 50,
        "patience": None,
        "batch_size": 50,
        "loss": "mse",
        "optimizer": "rmsprop",
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "clip": None,
        "schedule": "step",
        "decay_factor": 0.7,
    },
    "port": {
        "epochs": 100,
        "batch_size": 32,
        "loss": "mse",
        "learning_rate": 1e-3,
        "weight_decay": 1e-3,
        "clip": None,
        "schedule": "step",
        "decay_factor": 0.95,
        "decay_epochs": 10,
    },
    "benchmark": {
        "epochs": 100,
        "patience": 20,
        "batch_size": 64,
        "loss": "mae",
        "loss_units": "original",
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "weight_decay": 1e-4,
        "clip": 5.0,
        "schedule": "constant",
    },
    "stsgcn": {
        "epochs": 200,
        "patience": None,
        "batch_size": 32,
        "loss": "huber",
        "loss_units": "original",
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "weight_decay": 0.0,
        "clip": None,
        "schedule": "polynomial",
    },
    "stmgcn": {
        "epochs": 100,
        "batch_size": 32,
        "loss": "rmse",
        "optimizer": "adam",
        "learning_rate": 2e-3,
        "weight_decay": 1e-4,
        "clip": None,
        "schedule": "constant",
    },
    "light": {
        "epochs": 80,
        "patience": None,
        "batch_size": 64,
        "loss": "huber",
        "learning_rate": 3e-3,
        "weight_decay": 1e-4,
        "clip": None,
        "schedule": "plateau",
    },
}
