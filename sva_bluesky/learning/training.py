"""Training, in a minute or so of one core. The same seed and data give the same model."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from ..errors import UserError
from .crystals import read_phase
from .model import MAX_INPUT_BINS, MAX_MEMBERS, TrainedDistance, resampled
from .networks import LATENT, Autoencoder, Classifiers
from .powder import STRETCH, Powder, matches, peak_width

MAX_PHASES = 50
BATCH = 64
REUSED = 10  # times that a network meets each simulated pattern
PER_PEAK = 3  # bins across a peak's width
USUAL_Q, USUAL_WIDTH = (1.0, 6.0), 0.03  # in 1/Å
LAST_Q = 10.0  # past it, real peaks are too weak and crowded to look like simulated ones
TOLERATED = 0.05  # of the patterns' spread: the autoencoder takes a smaller change for noise
Patterns = tuple[np.ndarray, np.ndarray]  # (n, bins), and their abscissa
Say = Callable[[str], None]


def from_phases(
    cifs: Sequence[Path],
    like: Patterns | None = None,
    q_range: Sequence[float] | None = None,
    width: float | None = None,
    *,
    members: int = 3,
    steps: int = 1000,
    seed: int = 0,
    say: Say = lambda line: None,
) -> TrainedDistance:
    """Classifiers of simulated patterns. `like` gives the range, the peaks' width and the scale of Q."""
    if not 2 <= len(cifs) <= MAX_PHASES or not 1 <= members <= MAX_MEMBERS:
        raise UserError(f"training takes 2 to {MAX_PHASES} CIF files, and 1 to {MAX_MEMBERS} networks")
    factor, (low, high) = 1.0, USUAL_Q
    if like is not None:
        y, q = _usable(*like)
        factor = _factor(cifs, y, q, say)
        low, high = max(q[0] / factor, 0.5), min(q[-1] / factor, LAST_Q)
        if width is None:
            width = float(np.quantile([peak_width(row, q) for row in y], 0.25)) / factor
    low, high = q_range or (low, high)
    powder = _powder(cifs, low, high, USUAL_WIDTH if width is None else width)
    say(f"Simulating Q from {low:.3g} to {high:.3g} 1/Å, with peaks {powder.width:.2g} 1/Å wide.")
    rng = np.random.default_rng(seed)
    patterns, shares = _tensors(*powder.draw(min(max(steps * BATCH // REUSED, BATCH), 20_000), rng))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Classifiers(len(powder.q), len(cifs), members)
        inputs = network.prepared(patterns)
        for i, member in enumerate(network.members):
            say(f"Training network {i + 1} of {members}.")
            _fit(member, lambda net, rows: cross_entropy(net(inputs[rows]), shares[rows]), len(inputs), steps)
    names = [phase.name for phase in powder.phases]
    model = TrainedDistance(
        network, powder.q * factor, np.empty(0) if like is None else like[1], powder.ideal(), names
    )
    patterns, shares = _tensors(*powder.draw(600, rng))
    pure, truth = shares.max(1).values == 1, shares.argmax(1)
    with torch.no_grad():
        right = network.shares(patterns).argmax(1) == truth
    scores = [f"{name} {right[pure & (truth == i)].float().mean():.0%}" for i, name in enumerate(names)]
    say(f"Recognised in new simulations: {', '.join(scores)}.")
    return model


def _powder(cifs: Sequence[Path], low: float, high: float, width: float) -> Powder:
    if not 0 < low < high < np.inf or not (high - low) / MAX_INPUT_BINS < width < (high - low) / 20:
        raise UserError(
            f"Q from {low:.3g} to {high:.3g} 1/Å must rise from above 0, "
            f"and hold 20 to {MAX_INPUT_BINS} widths of a peak ({width:.2g} 1/Å)"
        )
    q = np.linspace(low, high, min(int(PER_PEAK * (high - low) / width), MAX_INPUT_BINS))
    powder = Powder([read_phase(path, high * (1 + 2 * STRETCH)) for path in cifs], q, width)
    seen: dict[bytes, Path] = {}
    for path, pattern in zip(cifs, powder.ideal(), strict=True):
        if not pattern.any():
            raise UserError(f"{path}: it has no reflection between Q = {low:.3g} and {high:.3g} 1/Å")
        if (key := pattern.tobytes()) in seen:
            raise UserError(f"{path} gives the same pattern as {seen[key]}")
        seen[key] = path
    return powder


def _factor(cifs: Sequence[Path], y: np.ndarray, q: np.ndarray, say: Say) -> float:
    """How many times larger the measured Q is than the structures'."""
    powder = _powder(cifs, 0.3, 7, USUAL_WIDTH)
    found = [matches(row, q, powder.ideal(), powder.q) for row in y[:: 1 + len(y) // 8]]
    factors, match = found[0][0], np.mean([match for _, match in found], axis=0)
    near = np.abs(factors - 1) < 0.03
    best = int(np.argmax(match * near if 2 * match[near].max() > match.max() else match))
    if match[best] < 0.3:
        raise UserError("the measured patterns match none of these phases. Is their abscissa Q?")
    if not near[best]:
        say(f"The measured peaks lie at {factors[best]:.3f} times the phases' Q. The model allows for that.")
    return float(factors[best])


def from_patterns(
    earlier: Patterns, *, steps: int = 2000, seed: int = 0, say: Say = lambda line: None
) -> TrainedDistance:
    """A variational autoencoder of earlier patterns, whatever their abscissa."""
    y, q = _usable(*earlier)
    if len(y) < 10:
        raise UserError(f"an autoencoder needs 10 patterns or more, not {len(y)}")
    grid = np.linspace(q[0], q[-1], min(len(q), MAX_INPUT_BINS))
    [patterns] = _tensors(np.array([resampled(row / np.abs(row).max(), q, grid) for row in y]))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = Autoencoder(len(grid))
        network.centre, network.spread = normalize(patterns).mean(0), normalize(patterns).var(0).sum().sqrt()
        if not network.spread > 1e-6:
            raise UserError("the patterns differ only in brightness, so there is nothing to learn")
        inputs = network.prepared(patterns)

        def loss(net: Autoencoder, rows: Tensor) -> Tensor:
            mean, log_variance = net.encoder(inputs[rows]).split(LATENT, dim=1)
            decoded = net.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
            divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
            return (((decoded - inputs[rows]) ** 2).sum(1) / (2 * TOLERATED**2) + divergence).mean()

        _fit(network, loss, len(inputs), steps)
    with torch.no_grad():
        mean, log_variance = network.encoder(inputs).split(LATENT, dim=1)
        network.blur = (log_variance.mean(0) / 2).exp()
        missed = ((network.decoder(mean) - inputs) ** 2).sum() / (inputs**2).sum()
    say(f"{LATENT} numbers keep {1 - missed:.0%} of the variance of these {len(y)} patterns.")
    return TrainedDistance(network, grid, earlier[1], np.empty((0, len(grid))), [])


def _fit(network: torch.nn.Module, loss: Callable[..., Tensor], count: int, steps: int) -> None:
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(network, torch.randint(count, (BATCH,))).backward()
        optimiser.step()
        schedule.step()


def _tensors(*arrays: np.ndarray) -> list[Tensor]:
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def _usable(y: np.ndarray, q: np.ndarray) -> Patterns:
    """By ascending abscissa, without blank patterns, and with empty bins bridged."""
    order, rows = np.argsort(q), []
    for row in y[:, order]:
        if (known := np.isfinite(row)).sum() >= 16 and row[known].any():
            rows.append(np.interp(q[order], q[order][known], row[known]))
    if not rows:
        raise UserError("training needs patterns with 16 bins or more")
    return np.array(rows), q[order]
