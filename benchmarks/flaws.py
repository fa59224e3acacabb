"""Small, faint flaws. Each function gives the change in grey levels around the frame's middle."""

import numpy as np

_SEEN_LEVELS = 5


def hairline(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    across = y - random.uniform(-0.01, 0.01) * x**2
    line = np.exp(-((across / random.uniform(0.8, 1.5)) ** 2)) * (abs(x) < random.uniform(12, 35))
    return random.choice([-1, 1]) * random.uniform(25, 50) * line


def pits(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    places = random.normal(0, 6, (random.integers(4, 10), 2))
    dots = [np.exp(-((x - u) ** 2 + (y - v) ** 2) / random.uniform(2, 5)) for u, v in places]
    return -random.uniform(30, 60) * np.max(dots, axis=0)


def stain(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What a dried drop leaves: a wavy ring."""
    radius = random.uniform(6, 14) * (1 + 0.15 * np.sin(3 * np.arctan2(y, x)))
    return -random.uniform(20, 40) * np.exp(-(((np.hypot(x, y) - radius) / 2) ** 2))


def dent(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lit on one side, and in shadow on the other."""
    size = random.uniform(3, 6)
    return random.uniform(25, 50) * x / size * np.exp((1 - (x**2 + y**2) / size**2) / 2)


FLAWS = (hairline, pits, stain, dent)


def paste(grey: np.ndarray, flaw: int, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """At a random place and angle. Also returns the share of the frame that visibly changed."""
    rows, columns = np.indices(grey.shape)
    top, left = random.uniform(0.1, 0.9, 2) * grey.shape
    turned = (columns - left + 1j * (rows - top)) * np.exp(2j * np.pi * random.random())
    change = FLAWS[flaw](turned.real, turned.imag, random)
    flawed = (grey + change).round().clip(0, 255).astype(np.uint8)
    return flawed, float(np.mean(abs(change) >= _SEEN_LEVELS))
