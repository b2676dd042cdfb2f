"""What a bundle is made of, in CycloneDX 1.5."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from abhed.core.events import Json


def _component(kind: str, name: str, digest: str | None, licence: str | None, **more: str) -> Json:
    return (
        {"type": kind, "name": name, **more}
        | ({"hashes": [{"alg": "SHA-256", "content": digest}]} if digest else {})
        | ({"licenses": [{"license": {"name": licence}}]} if licence else {})
    )


def wheel_digest(item: Json) -> str | None:
    """`item` is from pip's installation report."""
    digest: str | None = (
        item["download_info"].get("archive_info", {}).get("hashes", {}).get("sha256")
    )
    return digest


def _wheels(report: list[Json]) -> Iterator[Json]:
    for item in report:
        about = item["metadata"]
        name, version = about["name"].lower().replace("_", "-"), about["version"]
        classes = [each for each in about.get("classifier", ()) if each.startswith("License ::")]
        said = about.get("license_expression") or "".join(classes[:1]).rpartition(" :: ")[2]
        licence = said or about.get("license", "").partition("\n")[0]
        purl = f"pkg:pypi/{name}@{version}"
        yield _component("library", name, wheel_digest(item), licence, version=version, purl=purl)


def _runtime(runtime: Path) -> Iterator[Json]:
    for path in sorted(runtime.glob("conda-meta/*.json")):
        about = json.loads(path.read_bytes())
        name, version = about["name"], about["version"]
        purl = f"pkg:conda/{name}@{version}?build={about['build']}"
        digest, licence = about.get("sha256"), about.get("license")
        yield _component("library", name, digest, licence, version=version, purl=purl)


def _files(named: Mapping[str, Path]) -> Iterator[Json]:
    for name, top in named.items():
        for path in filter(Path.is_file, [top, *sorted(top.rglob("*"))]):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            yield _component("file", str(name / path.relative_to(top)), digest, None)


def sbom(version: str, runtime: Path, report: list[Json], more: Mapping[str, Path]) -> Json:
    programs = {f"runtime/bin/{name}": runtime / "bin" / name for name in ("python3", "rg")}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "component": _component("application", "abhed", None, None, version=version),
        },
        "components": [*_runtime(runtime), *_wheels(report), *_files({**programs, **more})],
    }
