#!/usr/bin/env python3
"""`maraging-loop setup --convert`, from this checkout."""

import argparse
import subprocess
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model's safetensors and JSON files")
    parser.add_argument("output", type=Path, help="the folder for the GGUF files")
    parser.add_argument("--name", help="the model's name; default: the first folder's")
    args = parser.parse_args()
    paths = [str(path.absolute()) for path in (args.folder, args.output)]
    command = [str(Path(__file__).resolve().with_name("run")), "setup", "--convert", *paths]
    sys.exit(subprocess.call(command + ([f"--name={args.name}"] if args.name else [])) != 0)


if __name__ == "__main__":
    main()
