from cldarknet.cli import main

main(prog_name="cldarknet")
