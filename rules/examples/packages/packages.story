include "packages.dl".

story The sample data
facts .
expect package(name: Package), not package(name: Package, section: libs), footprint(Package, Kilobytes)
    browser, 1900
    editor, 1600
expect unused_library
    libfax

story Libraries that need each other are weighed once, and leave together
given
    package(app, web, 1000). package(left, libs, 20). package(right, libs, 3).
    depends(app, left). depends(left, right). depends(right, left).
expect footprint(app, 23)
retract depends(app, left).
expect footprint(app, 0), not needs(app, _)
retract depends(right, left).
expect unused_library
    left
