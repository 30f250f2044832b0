from tf_fastops_cli import main

main()
