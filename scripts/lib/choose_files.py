"""Choose what to download from a Hugging Face file listing on stdin.

The one argument is a quantisation such as Q4_K_M, or empty for the default. Each output line is
"SIZE SHA256 PATH", with "-" where the hub gives no SHA-256.
"""

from __future__ import annotations

import json
import re
import sys

DEFAULT_QUANT = "Q4_K_M"
# What convert_to_gguf.py reads beside the weights.
SETTINGS = (
    "chat_template.jinja",
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
# Paths become URLs and file names unescaped, so only plain ones are considered.
PLAIN_PATH = re.compile(r"(\w[\w.+-]*/)*\w[\w.+-]*", re.ASCII)


def choose_gguf(paths: list[str], quant: str) -> list[str]:
    """Every shard of the model in this quantisation, and one vision projector if there is any."""
    projectors = [path for path in paths if "mmproj" in path]
    models = sorted({SHARD.sub("", path) for path in paths if path not in projectors})
    ending = re.compile(rf"(^|[-._/]){re.escape(quant)}\.gguf$", re.IGNORECASE)
    matches = [model for model in models if ending.search(model)]
    if not matches:
        sys.exit(f"error: the repository has no {quant} file. Name one of: {', '.join(models)}")
    model = min(matches, key=len)
    projectors.sort(key=lambda path: not re.search(r"[-._]f16", path, re.IGNORECASE))
    return [path for path in paths if SHARD.sub("", path) == model] + projectors[:1]


def choose(paths: list[str], quant: str) -> list[str]:
    if ggufs := [path for path in paths if path.endswith(".gguf")]:
        return choose_gguf(ggufs, quant or DEFAULT_QUANT)
    weights = [path for path in paths if re.fullmatch(r"model[^/]*\.safetensors", path)]
    if not weights:
        sys.exit("error: the repository has neither GGUF nor safetensors. Choose another model.")
    if quant:
        sys.exit(f"error: the repository has no GGUF files. Leave out ':{quant}' to convert it.")
    return [path for path in paths if path in SETTINGS] + weights


def main() -> None:
    try:
        entries = {
            entry["path"]: f"{int(entry['size'])} {entry.get('lfs', {}).get('oid', '-')}"
            for entry in json.load(sys.stdin)
            if entry["type"] == "file" and PLAIN_PATH.fullmatch(entry["path"])
        }
    except (ValueError, KeyError, TypeError):
        sys.exit("error: the hub's answer is not a file listing. Check HF_ENDPOINT and any proxy.")
    for path in choose(sorted(entries), sys.argv[1]):
        print(entries[path], path)


if __name__ == "__main__":
    main()
