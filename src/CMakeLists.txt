# The layers, from the lowest up. Each directory is one library, which may link only those that come
# before it, and sees only the headers of those that it links.
foreach(directory IN ITEMS
    base
    http
    host
    device packages
    node
    vendors
    solve transfer
    telemetry
    health
    setup slurm doctor clock_lock partition measure transfer_bench
    petsc/plugin petsc/tools
    kube/api kube/common kube/agent kube/operator
    prove
    fleet
    report/markup report/proof report/run report/fleet)
  add_subdirectory(${directory})
endforeach()
