from _symport_entry.command import main

if __name__ == "__main__":
    raise SystemExit(main())
