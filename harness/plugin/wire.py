"""How an outcome travels from a test to the controller."""

RECORD = "preaction_record"  # the attribute of a test report that carries it, as JSON
AGENDA = "preaction_agenda"  # likewise for what the run set out to do, on each process's first monitor test
