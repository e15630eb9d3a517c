"""`muster check` on one file that is in memory."""

from muster.cli.check.manifests import File, sources_of


def check_file(data, source):
    """Returns the findings, and for each object whether muster knows its kind."""
    file = File(data, source)
    return file.findings(sources_of([file])), file.known
