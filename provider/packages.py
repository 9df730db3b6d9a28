"""How to install a missing package into QGIS's own Python. The plugin never runs pip."""

import shlex
import sys
import sysconfig
from pathlib import Path

PACKAGES = {
    "sklearn": "scikit-learn",
    # scikit-learn brings these two, so one command is enough.
    "joblib": "scikit-learn",
    "threadpoolctl": "scikit-learn",
    "matplotlib": "matplotlib",
    "scipy": "scipy",
    "xgboost": "xgboost",
    "distributed": "distributed",
    "skimage": "scikit-image",
    "jinja2": "jinja2",
}
"""What to install for each import name."""

_DEBIAN_NAMES = {"scikit-learn": "sklearn", "scikit-image": "skimage"}


def advice(
    module: str | None, platform: str = sys.platform, prefix: str = sys.prefix
) -> str | None:
    """What to tell a user who lacks this module; None if it is not one that Landlearn uses."""
    package = PACKAGES.get((module or "").partition(".")[0])
    if package is None:
        return None
    import numpy

    # Naming NumPy's version stops pip from replacing the one that QGIS was built against.
    pip = f"-m pip install --user {package} numpy=={numpy.__version__}"
    if _is_externally_managed(prefix):
        # With --user, pip writes only to the home folder, and leaves the system's files alone.
        pip += " --break-system-packages"
    if Path(prefix, "pyvenv.cfg").is_file():
        pip = pip.replace(" --user", "")  # which a virtual environment may refuse
    if Path(prefix, "conda-meta").is_dir():
        how = f'In a terminal, run: conda install --prefix "{prefix}" -c conda-forge {package}'
    elif platform == "win32":
        how = f"Open the OSGeo4W Shell from QGIS's folder in the Start menu, and run: python {pip}"
    elif platform == "darwin":
        how = f'In Terminal, run: "{_mac_python(Path(prefix))}" {pip}'
    else:
        how = (
            f"Install it from your distribution, such as with: sudo apt install "
            f"python3-{_DEBIAN_NAMES.get(package, package)}. If that is missing or too old, "
            f"install python3-pip and run: {_linux_python(prefix)} {pip}"
        )
    return f"This needs the Python package {package}, which QGIS lacks. {how}\nThen restart QGIS."


def _is_externally_managed(prefix: str) -> bool:
    """Whether pip refuses to install for this Python unless it is told to (PEP 668)."""
    library = sysconfig.get_path("stdlib", vars={"installed_base": prefix})
    return Path(library, "EXTERNALLY-MANAGED").is_file()


def _linux_python(prefix: str) -> str:
    """The first `python3` on the path may belong to conda or to a virtual environment."""
    return shlex.quote(str(Path(prefix, "bin", "python3")))


def _mac_python(prefix: Path) -> Path:
    """Inside QGIS, `sys.executable` is QGIS itself. Bundles differ in where they keep Python."""
    places = [prefix / "bin/python3", prefix.parent / "MacOS/python", prefix / "MacOS/python"]
    return next((place for place in places if place.exists()), places[0])
