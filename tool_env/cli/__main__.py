from tool_env.cli import main

main()
