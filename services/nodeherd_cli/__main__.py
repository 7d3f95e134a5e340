from nodeherd_cli.main import main

main(prog_name="nodeherd")
