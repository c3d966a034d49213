from cxrtool.cli import common


@common.command
def status() -> None:
    """Show the workspace's datasets, runs and caches."""
    from cxrtool.messages import byte_size, listing
    from cxrtool.stages import upkeep

    result = upkeep.status(common.workspace())
    tables = {
        ("Dataset", "Images", "Classes", "Size"): [
            [each["name"], each["images"], listing(each["classes"], 6), byte_size(each["bytes"])]
            for each in result["datasets"]
        ],
        ("Run", "Dataset", "Protocol", "Folds done", "Size"): [
            [
                each["name"],
                each["dataset"],
                each["protocol"],
                f"{each['finished_folds']} of {each['folds']}",
                byte_size(each["bytes"]),
            ]
            for each in result["runs"]
        ],
        ("Evaluation",): [[name] for name in result["evaluations"]],
        ("Cache", "Size"): [[each["name"], byte_size(each["bytes"])] for each in result["caches"]],
    }
    shown = [f"\n{common.table(header, rows)}" for header, rows in tables.items() if rows]
    common.emit(result, f"{result['workspace']}: {byte_size(result['bytes']) if shown else 'empty'}", *shown)
