"""Regexes and scoring scripts in QuickJS. As a program, this is the JavaScript worker."""

import json
from functools import cache, lru_cache
from typing import Any

import quickjs

from .serve import serve, take_pipes

MIB = 1024 * 1024

_SEARCH = """(job) => {
  const {pattern, flags, texts, count} = JSON.parse(job);
  const regex = new RegExp(pattern, flags.includes("g") ? flags : flags + "g");
  return JSON.stringify(texts.map((text) => {
    const found = {count: 0, first: null};
    for (const match of text.matchAll(regex)) {
      found.first ??= match[0].slice(0, 200);
      found.count++;
      if (!count) break;
    }
    return found;
  }));
}"""

_SCORE = """(job) => {
  const {source, expected, actual} = JSON.parse(job);
  const encode = JSON.stringify;
  try {
    const value = new Function(source + "\\n;return scoreScript;")()(expected, actual);
    const usable = typeof value === "number" && value >= 0 && value <= 1;
    return encode(usable ? {score: value} : {returned: `the ${typeof value} ${String(value)}`});
  } catch (error) {
    // QuickJS throws null when it has no memory left for an error.
    if (error === null || error instanceof InternalError) throw error;
    return encode({threw: String(error)});
  }
}"""


def _context(megabytes: float, seconds: float | None = None) -> Any:
    context = quickjs.Context()
    context.set_memory_limit(int(megabytes * MIB))
    if seconds:
        context.set_time_limit(seconds)
    return context


@lru_cache(maxsize=4096)
def syntax_error(constructor: str, *arguments: str) -> str | None:
    """Compiles a RegExp or a Function without running it."""
    try:
        _context(64, 5).eval(f"void new {constructor}(...{json.dumps(arguments)})")
    except quickjs.JSException as error:
        return str(error).split("\n")[0].removeprefix("SyntaxError: ")
    return None


@cache
def _searcher() -> Any:
    return _context(1024).eval(_SEARCH)


def _work(job: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(job)
    try:
        if "pattern" in job:
            return {"result": json.loads(_searcher()(text))}
        # The inputs are not the script's doing, so they do not count against its memory.
        context = _context(job["megabytes"] + 20 * len(text) / MIB, job["limit"])
        return {"result": json.loads(context.eval(_SCORE)(text))}
    except (quickjs.JSException, MemoryError) as error:
        return {"broke": str(error).split("\n")[0]}


if __name__ == "__main__":
    serve(_work, *take_pipes())
