"""Figures of what models have learned."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxau import hpls, regression
from jaxau.core.nodes import Line
from jaxau.data import InputError, sorted_aus
from jaxau.evaluation import Result
from jaxau.features import LBP, Gabor
from jaxau.features.gabor import BLOCK
from jaxau.io.files import safe_name
from jaxau.plot.style import Figure, grouped_bars, literal, panels
from jaxau.study import base
from jaxau.study.models import FieldModel, IntensityModel
from jaxau.study.tuned import TunedModel

_SQUARED = "share of squared weight"


def has_map(model: base.Model) -> bool:
    """Whether the model has weights that lie over the face."""
    if isinstance(model, TunedModel):
        return bool(model.texture_weights.any())
    if isinstance(model, FieldModel):
        return isinstance(model.recipe, LBP) and model.config.uses_histograms(3)
    return (
        isinstance(model, IntensityModel)
        and isinstance(model.recipe, Gabor)
        and isinstance(model.regressor, hpls.Tree | Line)
    )


def _texture_grid(model: TunedModel) -> tuple[np.ndarray, int]:
    crop = model.recipe.crop
    half = np.square(model.texture_weights).reshape(-1, crop.height // BLOCK, crop.width // BLOCK // 2).sum(0)
    return np.hstack([half, half[:, ::-1]]) / (2 * half.sum()), BLOCK


def _over_faces(models: Any, grid_of: Any, label: str) -> Figure:
    models = [models] if isinstance(models, base.Model) else list(models)
    if not all(map(has_map, models)):
        raise InputError("Only CHI, PLS and hPLS models trained on pictures have weights over the face.")
    figure, all_axes = panels(len(models), 3.3, 2.9)
    for axes, model in zip(all_axes, models):
        grid, cell = _texture_grid(model) if isinstance(model, TunedModel) else grid_of(model)
        if model.portrait is not None:
            axes.imshow(model.portrait, cmap="gray")
        extent = (-0.5, grid.shape[1] * cell - 0.5, grid.shape[0] * cell - 0.5, -0.5)
        shown = axes.imshow(grid, cmap="autumn", vmin=0, alpha=0.8 * grid / grid.max(), extent=extent)
        axes.set(title=literal(model.au), xticks=[], yticks=[], ylim=(model.recipe.crop.height - 0.5, -0.5))
        figure.colorbar(shown, ax=axes, label=_SQUARED if isinstance(model, TunedModel) else label, shrink=0.8)
    return figure


def region_weights(models: FieldModel | Sequence[Any]) -> Figure:
    """The CHI kernel's region weights over the mean face (Rudovic et al., Fig. 3)."""
    return _over_faces(
        models, lambda model: (model.region_weights.reshape(model.recipe.rows, -1), model.recipe.cell), "region weight"
    )


def regression_weights(models: IntensityModel | Sequence[Any]) -> Figure:
    """The size of the linear model's, or the root's, weights over the mean face, summed over filters."""

    def grid_of(model: IntensityModel) -> tuple[np.ndarray, int]:
        weights, crop = np.asarray(model.regressor.weights), model.recipe.crop
        squares = weights.reshape(-1, weights.shape[-1])[0].reshape(-1, crop.height // BLOCK, crop.width // BLOCK) ** 2
        return squares.sum(0) / squares.sum(), BLOCK

    return _over_faces(models, grid_of, _SQUARED)


def latent_space(info: regression.Info, nodes: int = 3) -> Figure:
    """The first nodes' latent scores by intensity and by subject (Gehrig et al., Fig. 3 and 6)."""
    growth = info.method
    count = min(nodes, len(growth.rows))
    figure, axes = panels(2 * count, 4.2, 3.1, across=2)
    for node, rows, latent in zip(range(count), growth.rows, growth.latent):
        name = f"node {node}" if node else "root"
        figure.colorbar(axes[2 * node].scatter(*latent.T, c=info.target[rows], s=7), label="intensity")
        axes[2 * node + 1].scatter(*latent.T, c=info.person[rows] % 20, cmap="tab20", vmin=0, vmax=19, s=7)
        for own, by in zip(axes[2 * node :], ("intensity", "subject")):
            own.set(title=f"{name}, by {by}", xlabel="latent score 1", ylabel="latent score 2")
    return figure


def nodes_per_au(result: Result, method: str = "hpls") -> Figure:
    """The mean number of nodes in each AU's trees (Gehrig et al., Fig. 4)."""
    sizes = {
        au: np.mean([len(info.method.rows) for info in infos])
        for (name, au), infos in result.infos.items()
        if name == method
    }
    figure, (axes,) = panels(1, max(5, 1.5 + 0.35 * len(sizes)), 3)
    grouped_bars(axes, list(sizes), {method: list(sizes.values())})
    axes.set(ylabel="nodes")
    return figure


def model_figures(result: Result) -> dict[str, Callable[[], Figure]]:
    """By name, a maker of each figure that suits an evaluation's models."""
    figures: dict[str, Callable[[], Figure]] = {}
    for method in [name for name, config in result.configs.items() if isinstance(config, hpls.Config)][:1]:
        figures["nodes_per_au"] = functools.partial(nodes_per_au, result, method)
        figures |= {
            f"latent_{safe_name(au)}": functools.partial(latent_space, infos[0])
            for (name, au), infos in result.infos.items()
            if name == method
        }
    tuned_as = {FieldModel: "phase", IntensityModel: "intensity"}
    for kind, draw in ((FieldModel, region_weights), (IntensityModel, regression_weights)):
        kind = kind | TunedModel if result.task == tuned_as[kind] else kind  # type: ignore[assignment]
        mapped = {model.au: model for model in reversed(result.examples) if isinstance(model, kind) and has_map(model)}
        if mapped:
            figures[draw.__name__] = functools.partial(draw, [mapped[au] for au in sorted_aus(mapped)])
    return figures
