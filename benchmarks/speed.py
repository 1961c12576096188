"""Time the envs beside their peers, and write the table into the results. Run it on a quiet machine."""

from sections import machine, table, write_section

import spider_agents

if __name__ == "__main__":
    measured = spider_agents.measure_speed(seconds=120)
    rows = [
        {
            measured["env"]: row["name"],
            "Steps or copies a second": f"{float(format(row['per_second'], '.3g')):,.0f}",
            "Ratio": f"{row['ratio']:.2f} times {row['peer']}" if row["peer"] else "",
        }
        for row in measured["rows"]
    ]
    notes = "".join(f"{note}. " for note in measured["notes"])
    write_section("speed", f"{table(rows)}\n{notes}Timed on {machine()}.")
