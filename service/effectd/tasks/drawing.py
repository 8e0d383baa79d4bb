"""Draws images here, as that would block the web process."""

from effectd.formats import images


def draw(order: tuple[bytes, str]) -> bytes:
    return images.draw(*order)
