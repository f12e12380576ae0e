"""The kit's report, as report.md and report.json. It is written after each stage, so a later crash loses nothing."""

import json

REHEARSAL = "**This is a rehearsal on a stand-in for the driver. No GPU ran, and the figures say nothing about speed.**"


class Report:
    def __init__(self, folder, facts, stages):
        """Keeps the results that `folder` has from the same kit on a machine with the same `facts`."""
        self.folder, self.facts, self.stages = folder, facts, stages
        self.log, self._data = folder / "log.txt", folder / "report.json"
        folder.mkdir(parents=True, exist_ok=True)
        earlier = json.loads(self._data.read_text()) if self._data.exists() else {}
        self.results = earlier["stages"] if earlier.get("facts") == facts else {}

    def add(self, stage, result):
        self.results[stage] = result
        self._data.write_text(json.dumps({"facts": self.facts, "stages": self.results}, indent=2))
        (self.folder / "report.md").write_text(self.markdown())

    def markdown(self):
        parts = ["# gradsmith on CUDA", *[REHEARSAL] * self.facts["Card"].startswith("stand-in")]
        parts.append(table(["What", "Found"], self.facts.items()))
        parts.append(table(["Stage", "Result", "Passed", "Failed", "Not run", "Seconds"], map(self._row, self.stages)))
        for stage in filter(self.results.__contains__, self.stages):
            result = self.results[stage]
            for kind in filter(result.get, ("failed", "not run")):
                parts += [f"## {stage}: {kind}", "\n".join(f"- {line}" for line in result[kind])]
            if result["figures"]:
                parts += [f"## {stage}", result["figures"].strip()]
        return "\n\n".join(parts) + "\n"

    def _row(self, stage):
        if (result := self.results.get(stage)) is None:
            return [stage, "not run", "", "", "", ""]
        status = result["status"] + (f", only `{result['only']}`" if result["only"] else "")
        return [stage, status, result["passed"], len(result["failed"]), len(result["not run"]), result["seconds"]]


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
