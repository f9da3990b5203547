from caseeval.cli import main

main(prog_name="caseeval")
