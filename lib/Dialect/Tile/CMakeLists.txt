luminal_tablegen(LuminalTileInterfacesIncGen Dialect/Tile/TileBase.td
  TileInterfaces.h.inc -gen-op-interface-decls
  TileInterfaces.cpp.inc -gen-op-interface-defs)
luminal_tablegen(LuminalTileIncGen Dialect/Tile/TileOps.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=luminal_tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=luminal_tile"
  TileAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=luminal_tile"
  TileAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=luminal_tile"
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)
luminal_mlir_library(LuminalTileDialect KernelVerifier.cpp TileAttrs.cpp TileOps.cpp Utils.cpp
  DEPENDS LuminalTileIncGen LuminalTileInterfacesIncGen
  LINK LuminalDialect LuminalKernel)
