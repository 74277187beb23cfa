"""The two kinds of network. Each gives the encoding of a batch of patterns when called."""

import torch
from torch import Tensor, nn

CODE = 16  # numbers from each classifier
LATENT = 8


class Classifiers(nn.Module):
    """An ensemble of 1D CNNs that tell each phase's share of a pattern."""

    def __init__(self, bins: int, phases: int, members: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(_classifier(bins, phases) for _ in range(members))

    @staticmethod
    def prepared(y: Tensor) -> Tensor:
        """Without brightness or a level background, and with weak peaks raised."""
        y = y - y.median(1, keepdim=True).values
        return torch.asinh(y / (y.std(1, keepdim=True) + 1e-30))[:, None]

    def shares(self, y: Tensor) -> Tensor:
        return torch.stack([member(self.prepared(y)).softmax(1) for member in self.members]).mean(0)

    def forward(self, y: Tensor) -> Tensor:
        """The last hidden layers, which still move where a share has reached 0 or 1."""
        return torch.cat([member[:-1](self.prepared(y)) for member in self.members], dim=1)


def _classifier(bins: int, phases: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after, size in ((1, 12, 9), (12, 16, 7), (16, 16, 5), (16, 16, 5)):
        layers += [
            nn.Conv1d(before, after, size, stride=2, padding=size // 2),
            nn.BatchNorm1d(after),
            nn.ReLU(),
        ]
    places = min(bins // 16, 16)
    head = [nn.AdaptiveAvgPool1d(places), nn.Flatten(), nn.Linear(16 * places, CODE), nn.SiLU()]
    return nn.Sequential(*layers, *head, nn.Linear(CODE, phases))


class Autoencoder(nn.Module):
    """A variational autoencoder. The encoding is its latent mean, in units of the usual latent deviation.

    Training gives every latent the same spread, so in other units a faint one would count as a strong one.
    """

    def __init__(self, bins: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(bins, 64), nn.SiLU(), nn.Linear(64, 2 * LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, 64), nn.SiLU(), nn.Linear(64, bins))
        self.register_buffer("centre", torch.zeros(bins))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("blur", torch.ones(LATENT))

    def prepared(self, y: Tensor) -> Tensor:
        return (nn.functional.normalize(y) - self.centre) / self.spread

    def forward(self, y: Tensor) -> Tensor:
        return self.encoder(self.prepared(y))[:, :LATENT] / self.blur
