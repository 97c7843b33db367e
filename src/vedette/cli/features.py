from vedette import kinds
from vedette.cli.options import Inputs, Labels, Source, TableOutput, open_output
from vedette.console import counted, log
from vedette.sources.reading import Reading


def features(
    inputs: Inputs, output: TableOutput, labels: Labels = None, source: Source = None
) -> None:
    """Write what a detector sees of each flow, frame or sample.

    \b
    Examples:
      vedette features capture.pcap -o features.parquet
      vedette features flight.ulg -o samples.csv
    """
    from vedette.detect.frames import OutputFormat, write_frames

    form = OutputFormat.of(output)
    with open_output(output, inputs, labels) as file:
        reading = Reading.of(inputs, labels=labels, labelled=labels is not None)
        kind = kinds.module(kinds.choose(reading, source and kinds.named(source)))
        with reading.progress():
            rows = write_frames(kind.features(reading), file, form)
    log.info("Wrote %s", counted(rows, "record"))
