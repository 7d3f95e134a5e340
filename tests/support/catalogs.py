"""A small catalog of made-up instance types."""

HEADER = (
    "type,arch,category,generation,vcpus,memory_mib,gpus,gpu_name,"
    "allocatable_millicpu,allocatable_memory_mib,max_pods,price_per_hour"
)
ROWS = (
    "m.xlarge,amd64,m,5,4,16384,0,,4000,16384,110,0.2",
    "c.xlarge,amd64,c,5,4,8192,0,,4000,8192,110,0.15",
    "r.xlarge,amd64,r,5,4,65536,0,,4000,65536,110,0.3",
    "r.large,amd64,r,5,2,16384,0,,2000,16384,29,0.1875",
    "t.xlarge,amd64,t,3,4,8192,0,,4000,8192,110,0.1",
    "cg.xlarge,arm64,c,7,4,8192,0,,4000,8192,110,0.12",
    "g.xlarge,amd64,g,5,4,16384,1,a10g,4000,16384,110,1.006",
    "g.4xlarge,amd64,g,5,16,65536,4,a10g,16000,65536,110,3.2",
    "old.xlarge,amd64,g,4,4,16384,1,t4,4000,16384,110,0.526",
)
CATALOG = "".join(f"{line}\n" for line in (HEADER, *ROWS))


def save_catalog(folder, text=CATALOG):
    path = folder / "types.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
