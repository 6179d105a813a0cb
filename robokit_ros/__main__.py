from robokit_ros.cli.main import main

main()
