"""Makes an installed tree relocatable: adds the conda libraries that it needs, with their licences.

auditwheel cannot do this: it never adds libstdc++, and these libraries need conda's.

Usage: bundle.py CONDA_PREFIX INSTALLED_TREE
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

# Compiled into the program, so no library file leads to them.
HEADER_PACKAGES = {"cli11", "eigen", "nlohmann_json"}
# GCC's runtime packages hold only their exception to the GPL. This one has the GNU licences.
GNU_LICENCES_PACKAGE = "binutils_impl_linux-64"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_from(prefix: Path, binaries: list[Path]) -> dict[str, Path]:
    """Maps each name that the binaries need, directly or not, to its file in the prefix."""
    needed: dict[str, Path] = {}
    while binaries:
        for name in output_of("patchelf", "--print-needed", binaries.pop()).split():
            if name not in needed and (prefix / "lib" / name).exists():
                needed[name] = (prefix / "lib" / name).resolve()
                binaries.append(needed[name])
    return needed


def make_relocatable(binary: Path, library_folder: str, prefix: Path) -> None:
    # A plug-in that was built for this machine keeps the folders of its CUDA stack.
    folders = output_of("patchelf", "--print-rpath", binary).strip().split(":")
    kept = [f for f in folders if f.startswith("/") and not Path(f).is_relative_to(prefix)]
    output_of("strip", "--strip-unneeded", binary)
    # RPATH rather than RUNPATH, so that an older libstdc++ on LD_LIBRARY_PATH cannot displace ours.
    output_of("patchelf", "--force-rpath", "--set-rpath", ":".join([library_folder, *kept]), binary)


def copy_licence_texts(prefix: Path, package: dict[str, Any], target: Path) -> None:
    texts = [
        *Path(package["extracted_package_dir"], "info/licenses").rglob("*"),
        *(prefix / file for file in package["files"] if file.startswith("share/licenses/")),
    ]
    if not texts:
        sys.exit(f"bundle.py: conda's cache has lost {package['name']}; delete {prefix} and retry")
    target.mkdir(parents=True)
    for text in filter(Path.is_file, texts):
        shutil.copyfile(text, target / text.name)


def copy_licences(prefix: Path, files: set[Path], target: Path) -> None:
    unowned = {str(file.relative_to(prefix)) for file in files}
    lines = [
        "cudnn-frontend is NVIDIA's, under the MIT licence, and is part of the cuDNN plug-ins.",
        "The packages below are conda-forge's, and the recipe of each names its source code.",
        "gnu/ has the GNU licences. libquadmath, which comes with libgcc, is under the LGPL.",
        "",
    ]
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        name = package["name"]
        if name == GNU_LICENCES_PACKAGE:
            copy_licence_texts(prefix, package, target / "gnu")
        elif name in HEADER_PACKAGES or unowned.intersection(package["files"]):
            unowned -= set(package["files"])
            copy_licence_texts(prefix, package, target / name)
            lines.append(f"{name} {package['version']} ({package['build']}): {package['license']}")
    if unowned:
        sys.exit(f"bundle.py: no package owns {sorted(unowned)}")
    (target / "README").write_text("\n".join(lines) + "\n")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    prefix, tree = (Path(argument).resolve() for argument in sys.argv[1:])
    program = tree / "bin/drift_bench"
    folder = tree / "lib/drift_bench"
    needed = needed_from(prefix, [program, *folder.iterdir()])
    for name, file in needed.items():
        # libzip's OpenSSL would look for its configuration in this machine's prefix.
        nowhere = b"/dev/null".ljust(len(bytes(prefix)), b"/")
        (folder / name).write_bytes(file.read_bytes().replace(bytes(prefix), nowhere))
        output_of("patchelf", "--set-rpath", "$ORIGIN", folder / name)
    if len(set(needed.values())) < len(needed):
        sys.exit("bundle.py: a library goes by two names, and would be loaded twice")
    for library in folder.iterdir():
        make_relocatable(library, "$ORIGIN", prefix)
    make_relocatable(program, "$ORIGIN/../lib/drift_bench", prefix)
    copy_licences(prefix, set(needed.values()), tree / "share/doc/drift_bench/third-party")


if __name__ == "__main__":
    main()
