"""How time and memory grow with steps and the size of a row-sparse table."""

import tempfile

from measure import PROGRAM, flags, locogym_run, measure


def steps() -> None:
    # A model so small that what the harness does for each step would show.
    model = "gpt-tiny:layers=1,heads=1,width=16,context=16"
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            run = locogym_run(model=model, batch=2, steps=count, eval_every=1000, db=f"{folder}/long.db")
            report = measure(
                [PROGRAM, "report", "--json", *flags(db=f"{folder}/long.db", out=f"{folder}/report")]
            )
        print(
            f"{count:,} steps: {run.step_ms:.3f} ms a step, peak {run.peak_megabytes:.0f} MB, "
            f"report in {report.seconds:.1f} s"
        )


def table_rows() -> None:
    for rows in (10_000, 100_000, 1_000_000):
        model = f"gpt-tiny:documents=256,document_rows={rows}"
        run = locogym_run(strategy="sparse-signsgd", model=model, steps=300)
        print(
            f"sparse-signsgd, {rows:,} rows: {run.step_ms:.2f} ms a step, {run.result['wire_bytes']:,} bytes"
        )


if __name__ == "__main__":
    steps()
    table_rows()
