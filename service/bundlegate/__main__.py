from bundlegate.cli.main import main

main(prog_name="bundlegate")
