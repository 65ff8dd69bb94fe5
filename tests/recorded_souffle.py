"""Replays what Soufflé wrote for our own programs, so that the comparisons with it run where it is not installed.

Each line of the recordings has a digest of a run's arguments and input files, and the files that the run wrote. A
changed input has no recording, so it cannot be compared with a stale one. `make record-souffle` records all again.
"""

import hashlib
import json
import subprocess
from pathlib import Path

RECORDINGS = Path(__file__).parent / "souffle" / "recorded.jsonl"


def contents(folder):
    return {path.name: path.read_bytes().decode(errors="surrogateescape") for path in sorted(folder.iterdir())}


class Recordings:
    def __init__(self, is_recording):
        self.is_recording = is_recording
        self.outputs = {} if is_recording else dict(map(json.loads, RECORDINGS.read_text("ascii").splitlines()))

    def run(self, folder, *arguments):
        inputs = contents(folder)
        digest = hashlib.sha256(json.dumps([arguments, inputs]).encode()).hexdigest()[:16]
        if self.is_recording:
            subprocess.run(["souffle", *arguments], cwd=folder, check=True, capture_output=True)
            self.outputs[digest] = {name: text for name, text in contents(folder).items() if name not in inputs}
        assert digest in self.outputs, "this run has no recording: put souffle on PATH, and `make record-souffle`"
        for name, text in self.outputs[digest].items():
            (folder / name).write_bytes(text.encode(errors="surrogateescape"))

    def save(self):
        if self.is_recording:
            lines = [json.dumps(run, separators=(",", ":")) + "\n" for run in self.outputs.items()]
            RECORDINGS.write_text("".join(lines), "ascii")
