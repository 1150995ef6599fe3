"""A copy of the repository with a git history of its own, for the commands that write code or read commits."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
_ALWAYS = (
    "shared",
    "templates",
    "environments",
    "flows",
    "pyproject.toml",
    ".gitignore",
    "dataflow/pipelines/__init__.py",
)
_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


@dataclass
class Checkout:
    root: Path

    @classmethod
    def of(cls, root, *domains):
        """With only the named domains, as one commit on `main`."""
        own = [f"{parent}/{domain}" for domain in domains for parent in ("dataflow/pipelines", "tests/dataflow")]
        support = [path.relative_to(ROOT) for path in (ROOT / "tests").glob("*.py")]
        for path in (*_ALWAYS, "dataflow/__init__.py", *support, *own):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / path).is_dir():
                shutil.copytree(ROOT / path, root / path, ignore=shutil.ignore_patterns(".terraform"))
            else:
                shutil.copy2(ROOT / path, root / path)
        checkout = cls(root)
        checkout.git("init", "--initial-branch=main")
        checkout.commit()
        return checkout

    def copy(self, root):
        return Checkout(shutil.copytree(self.root, root))

    def run(self, *command, **env):
        """PYTHONPATH makes the copy win over the installed project."""
        env = os.environ | _GIT | {"PYTHONPATH": str(self.root)} | env
        return subprocess.run([*map(str, command)], cwd=self.root, env=env, capture_output=True, text=True, timeout=600)

    def python(self, *args):
        return self.run(sys.executable, *args)

    def medallion(self, *args, code=0):
        """What it printed."""
        result = self.python("-m", "shared.tooling", *args)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    def git(self, *args):
        result = self.run("git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *args)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def commit(self, *options):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change", *options)
        return self.git("rev-parse", "HEAD")

    def append(self, path, text="# A change.\n"):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.root / path).open("a", encoding="utf-8") as file:
            file.write(text)

    def replace(self, path, old, new):
        text = (self.root / path).read_text("utf-8")
        assert old in text
        (self.root / path).write_text(text.replace(old, new), "utf-8")
