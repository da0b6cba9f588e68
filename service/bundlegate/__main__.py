from bundlegate.cli import main

main(prog_name="bundlegate")
