"""Literature from text files to comparisons: 2 generated novels, and ten and a hundred times as many."""

import argparse
import random
import string
import tempfile
from pathlib import Path

import polars as pl

from dataflow.pipelines.literature.sample import COMMON, THEMES, book, prose
from tests.benchmarks.answers import assert_table_is
from tests.benchmarks.timing import MEDALLION, print_table, side_by_side

CHAPTER_WORDS = 2_500


def write_books(folder, books, words):
    """Each draws on one made-up language by Zipf's law. Returns the chapters' lengths, counted at the spaces."""
    rng, lengths = random.Random(1), []
    rare = ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(4, 10))) for _ in range(40_000)]
    for book_id in range(1, books + 1):
        vocabulary = [*COMMON.split(), *rng.choice([*THEMES.values()]).split(), *rng.sample(rare, 8_000)]
        chapters = [prose(rng, vocabulary, CHAPTER_WORDS) for _ in range(max(words // CHAPTER_WORDS, 2))]
        (folder / f"{book_id}.txt").write_text(book(book_id, f"Book {book_id}", chapters), "utf-8")
        lengths += [(book_id, n, len(text.split())) for n, text in enumerate(chapters, 1)]
    return pl.DataFrame(lengths, ["book_id", "position", "word_count"], orient="row")


def timed(books, args):
    """A row of the table, once every chapter has the length that it was written with."""
    with tempfile.TemporaryDirectory() as scratch:
        ours, lengths = Path(scratch, "warehouse"), write_books(Path(scratch), books, args.words)
        run = [*MEDALLION, "run", "literature", "--input_path", f"{scratch}/*.txt", "--warehouse", ours]
        run += ["--analysis_depth", args.analysis_depth]
        cost = side_by_side({"medallion": (run, ours)}, args.repeats)["medallion"]
        assert_table_is(ours, "literature_gold.sentiment", lengths)
    return books, lengths["word_count"].sum(), *cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--books", type=int, nargs="+", default=[2, 20, 200])
    parser.add_argument("--words", type=int, default=20_000, help="Per book.")
    parser.add_argument("--analysis_depth", default="basic")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    print_table(["Books", "Words", "Seconds", "GB"], (timed(books, args) for books in args.books))


if __name__ == "__main__":
    main()
