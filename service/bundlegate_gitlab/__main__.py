from bundlegate_gitlab.cli import main

main(prog_name="bundlegate-gitlab")
