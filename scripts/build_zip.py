"""Build landlearn-VERSION.zip, which QGIS installs, in the given folder (default: dist)."""

import configparser
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Naming what ships keeps stray files of a working copy out of a release.
SHIPPED = (
    "__init__.py",
    "metadata.txt",
    "LICENSE",
    "README.md",
    "algorithms/**/*.py",
    "core/**/*.py",
    "core/reports/templates/*",
    "examples/models/*.model3",
    "icons/*.svg",
    "provider/**/*.py",
)
# The plugin repository refuses a zip without these. QGIS installs it all the same.
REPOSITORY_FIELDS = (
    "name",
    "qgisMinimumVersion",
    "description",
    "about",
    "version",
    "author",
    "email",
    "repository",
    "tracker",
)


def read_metadata() -> configparser.SectionProxy:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(ROOT / "metadata.txt", encoding="utf-8")
    return parser["general"]


def shipped_files() -> list[Path]:
    found = (path for pattern in SHIPPED for path in ROOT.glob(pattern))
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def build_zip(folder: Path) -> Path:
    target = folder / f"landlearn-{read_metadata()['version']}.zip"
    partial = target.with_suffix(".partial")
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(partial, "w") as archive:
        for path in shipped_files():
            # ZipInfo's fixed date and a fixed mode give the same zip from any checkout.
            entry = zipfile.ZipInfo(f"landlearn/{path.relative_to(ROOT).as_posix()}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return partial.replace(target)


if __name__ == "__main__":
    print(build_zip(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist"))
    if missing := [name for name in REPOSITORY_FIELDS if not read_metadata().get(name)]:
        print(
            "QGIS can install this zip, but the plugin repository will refuse it until "
            f"metadata.txt has: {', '.join(missing)}.",
            file=sys.stderr,
        )
