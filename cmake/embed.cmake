# Writes OUTPUT, a C++ file that holds the text of FILES. Each is named by its path below the last of ROOTS that holds it.
# HEADER declares `SourceFile` and `embedded_files` in NAMESPACE.
set(entries "")
foreach(file IN LISTS FILES)
  foreach(root IN LISTS ROOTS)
    cmake_path(IS_PREFIX root ${file} below)
    if(below)
      file(RELATIVE_PATH name ${root} ${file})
    endif()
  endforeach()
  file(READ ${file} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"

std::span<const ${NAMESPACE}::SourceFile> ${NAMESPACE}::embedded_files() {
  static constexpr SourceFile files[] = {
${entries}  };
  return files;
}
")
