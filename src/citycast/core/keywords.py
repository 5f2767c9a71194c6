"""The settings as keywords, for type checkers and editors. scripts/reference.py writes this file."""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Any, Literal, TypedDict


class ReadKeywords(TypedDict, total=False):
    """How to read a table."""

    query: str | None
    time_col: str | None
    id_col: str | Sequence[str]
    value_col: str | Sequence[str] | None
    further_targets: str | Sequence[str]
    input_col: str | Sequence[str] | None
    skip_col: str | Sequence[str]
    start: str | date | None
    freq: str | None
    weekdays: bool
    wide: bool
    no_header: bool
    ids: str | PathLike[str] | None
    axes: str | None
    timezone: str | None
    stamp: Literal["start", "end"] | None
    day_starts: str | int | None
    half_day_col: str | None
    rounding: Literal["nearest", "down"] | None
    rounded_to: str | None
    time_format: str | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal[".", ","] | None
    missing: str | Sequence[str]
    duplicates: Literal["missing", "first", "last", "mean", "sum"] | None
    encoding: str | None
    unit_check: bool


class ForecastKeywords(ReadKeywords, total=False):
    """What a method that forecasts takes."""

    per: str | None
    below: float | Sequence[float]
    above: float | Sequence[float]
    samples: int | None
    pairs: int | None
    why: bool
    quantiles: float | Sequence[float] | str | None
    covariates: Any
    events: Any
    horizon: int | str
    cutoff: str | date
    groups: Any
    routes: Any


class BacktestKeywords(ForecastKeywords, total=False):
    """What a backtest takes."""

    to_time: str | date | None
    stride: int | str | None
    folds: int | None
    graph: Any
    locations: Any


class ScoreKeywords(BacktestKeywords, total=False):
    """What scores take."""

    by: str | Sequence[str]
    mape_threshold: float | None


class DataKeywords(ReadKeywords, total=False):
    """What a data set is."""

    graph_values: Literal["weights", "distances"] | None
    graph_ends: Literal["ids", "positions"] | None
    neighbours: int | None
    min_weight: float | None
    max_distance: float | None
    kernel_scale: float | None
    val_from: str | date | None
    test_from: str | date | None
    kind: (
        Literal["speed", "travel_time", "count", "net", "level", "share"]
        | Sequence[Literal["speed", "travel_time", "count", "net", "level", "share"]]
        | None
    )
    zeros: Literal["missing", "real"] | Sequence[Literal["missing", "real"]] | None
    unit: str | Sequence[str] | None
    resample: str | None
    protocol: str | None
    holidays: str | None
    known_ahead: str | Sequence[str]


class FitKeywords(DataKeywords, total=False):
    """All settings of a fit, and the tables of a TOML file."""

    horizon: str | int
    quantiles: float | Sequence[float] | str | None
    preset: str
    recipe: str | None
    history: int
    mape_threshold: float | None
    score: Literal["test", "validation"]
    refit: bool | None
    title: str | None
    epochs: int | None
    time_limit: float | None
    patience: int | None
    seed: int
    batch_size: int | None
    loss: Literal["mae", "mse", "rmse", "huber", "poisson", "quantile"] | None
    loss_units: Literal["scaled", "original"]
    huber_delta: float
    optimizer: Literal["adamw", "adam", "rmsprop", "muon"]
    learning_rate: float
    weight_decay: float | None
    clip: float | None
    schedule: Literal["one-cycle", "plateau", "step", "polynomial", "constant"]
    decay_factor: float
    decay_epochs: int
    averaging: float | None
    device: str
    precision: Literal["auto", "float32", "bfloat16"]
    compile: bool
    checkpoint_every: float
    fine_tune: bool
    weights: str | None
    members: int | None
    width: int
    layers: int
    graph_steps: int
    most_senders: int | None
    groups: int
    profile: bool
    days: int
    coarse_history: bool
    time_of_day: bool
    day_of_week: bool
    outages: bool
    form: Literal["sandwich", "light"]
    blocks: int
    widths: int | Sequence[int] | Sequence[int | Sequence[int]]
    dilations: int | Sequence[int]
    temporal_kernel: int
    padded: bool
    activation: Literal["glu", "gtu", "relu", "silu"]
    second_activation: Literal["glu", "gtu", "relu", "silu"] | None
    align_bias: bool
    graph_conv: Literal["chebyshev", "first-order", "attention"]
    graph_kernel: int
    normalisation: Literal["symmetric", "random-walk"] | None
    lambda_max: float | None
    keep_direction: bool
    attention_heads: int
    norm: Literal["layer", "channels"]
    norm_eps: float
    dropout: float
    head_width: int
    head_activation: Literal["relu", "sigmoid", "silu"]
    node_bias: bool
    init: Literal["fan-in", "glorot"]
    mode: Literal["direct", "rollout", "single"]
    relative: bool
    yesterday: bool
    convolutions: int
    window: int
    modules: Literal["individual", "shared"]
    mask: bool
    temporal_embedding: bool
    spatial_embedding: bool
    input_width: int | None
    heads: Literal["individual", "shared"]
    adjacency: Literal["binary", "weighted", "normalised"]
    init_gain: float
    output_units: Literal["original", "scaled"]
    skip: bool
    anchor: Literal["zero", "last", "profile", "auto"]
    weeks: int
    seasonal_steps: int
    gate: Literal["contextual", "plain", "off"]
    context_degree: int
    rnn: Literal["lstm", "gru", "mean", "max"]
    rnn_layers: int
    degree: int
    aggregation: Literal["sum", "mean", "max"]
    tied: bool
    leaves: int
    most_trees: int
    name: str | None
    task: Mapping[str, Any]
    edges: Mapping[str, Any]
    network: Mapping[str, Any]
    training: Mapping[str, Any]


class CountKeywords(TypedDict, total=False):
    """How to count trips."""

    freq: str | None
    timezone: str | None
    from_time: str | date | None
    until: str | date | None
    append: bool
    flows: bool
    keep_duplicates: bool
    bbox: str | float | Sequence[float] | None
    grid: str | None
    cell: str | None
    h3: int | None
    stations: bool
    zone_id: str | None
    crs: str | None
    time_col: str | None
    lat_col: str | None
    lon_col: str | None
    zone_col: str | None
    dropoff_time_col: str | None
    dropoff_lat_col: str | None
    dropoff_lon_col: str | None
    dropoff_zone_col: str | None
    duration_col: str | None
    duration_unit: Literal["ms", "s", "min", "h"] | None
    count_col: str | None
    no_dropoffs: bool
    time_format: str | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    encoding: str | None
    poi_category: str | None
    route_id: str | None
    most_similar: int
    least_similarity: float
