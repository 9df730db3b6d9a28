"""A matplotlib figure as inline SVG, whose text the browser draws.

`savefig` takes the form of text, ids and images from `rcParams`, which all of QGIS shares and a
worker thread must not change. This renderer decides those three for itself.
"""

import base64
import io
import math
import re
from html import escape
from typing import Any, override

from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

_ANCHORS = {"left": ("start", 0), "center": ("middle", 0.5), "right": ("end", 1)}
_MARKERS = re.compile(r'<g>(<use [^>]*( style="[^"]*")/>.*?)</g>')


def inline_svg(figure: Figure, title: str) -> str:
    """The `<svg>` element of a figure of 72 dpi. An artist's `gid` becomes its tooltip.

    The ids in it are random, until `page.render` numbers them.
    """
    for artist in figure.findobj():
        # A matplotlibrc can give every artist an effect, which would turn text into outlines.
        artist.set_path_effects([])
        artist.set_clip_on(False)
        if isinstance(artist, Text):
            artist.set_fontfamily("DejaVu Sans")
    width, height = figure.bbox.size
    output = io.StringIO()
    renderer = _Renderer(width, height, output)
    figure.draw(renderer)
    renderer.finalize()
    body = re.sub(r">\s+<", "><", output.getvalue()).split("</defs>", 1)[1]
    # Thousands of markers are the bulk of a page: state their style once, and round their places.
    body = _MARKERS.sub(lambda uses: f"<g{uses[2]}>{uses[1].replace(uses[2], '')}</g>", body)
    body = re.sub(r'(<use \S+ x="-?\d+\.\d)\d*(" y="-?\d+\.\d)\d*', r"\1\2", body)
    return f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{escape(title)}">{body}'


class _Renderer(RendererSVG):
    @override
    def open_group(self, s: str, gid: str | None = None) -> None:
        self.writer.start("g", {"class": s})
        if gid:
            self.writer.element("title", gid)

    @override
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """An estimate: the reader's font is unknown, and matplotlib's lacks most scripts."""
        size = prop.get_size_in_points()
        return 0.6 * size * len(s), size, 0.2 * size

    @override
    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, *_: Any, **options: Any
    ) -> None:
        """Literally, and anchored so that its alignment holds in any font."""
        text = options.get("mtext")
        anchor, share = _ANCHORS[text.get_horizontalalignment() if text else "left"]
        shift = share * self.get_text_width_height_descent(s, prop, False)[0]
        x, y = x + shift * math.cos(math.radians(angle)), y - shift * math.sin(math.radians(angle))
        attributes = {
            "transform": f"translate({x:.1f} {y:.1f}) rotate({-angle:g})",
            "text-anchor": anchor,
            "fill": to_hex(gc.get_rgb()),
            "font-size": f"{prop.get_size_in_points():g}",
            "font-weight": str(prop.get_weight()),
        }
        self.writer.element("text", text.get_text() if text else s, attributes)

    draw_tex = draw_text

    @override
    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        """For `interpolation="none"`: a PNG with a pixel a value, which the browser enlarges."""
        png, (rows, columns) = io.BytesIO(), im.shape[:2]
        imsave(png, im.copy(), format="png", origin="upper", metadata={"Software": ""})
        to_page = Affine2D().translate(x, y).scale(1, -1).translate(0, self.height)
        matrix = (Affine2D().scale(1 / columns, 1 / rows) + transform + to_page).frozen()
        self.writer.element(
            "image",
            width=str(columns),
            height=str(rows),
            transform=f"matrix({' '.join(f'{value:g}' for value in matrix.to_values())})",
            style="image-rendering:pixelated",
            href="data:image/png;base64," + base64.b64encode(png.getvalue()).decode(),
        )
