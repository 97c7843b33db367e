from vedette.api import model_for
from vedette.cli.options import BuiltInOrModel, Inputs, TableOutput, open_output
from vedette.console import counted, log
from vedette.sources.reading import Reading


def predict(inputs: Inputs, output: TableOutput, model: BuiltInOrModel = None) -> None:
    """Write a class and a score for every record, in order.

    \b
    Examples:
      vedette predict flows.csv -m model.vdt -o verdicts.csv
      vedette predict capture.pcap -o verdicts.parquet
    """
    from vedette.detect.frames import OutputFormat, predictions, write_frames

    form = OutputFormat.of(output)
    with open_output(output, inputs, model) as file:
        reading = Reading.of(inputs)
        loaded = model_for(reading, model)
        with reading.progress():
            verdicts = predictions(loaded.detector, loaded.judge_records(reading))
            rows = write_frames(verdicts, file, form)
    log.info("%s judged", counted(rows, "record"))
