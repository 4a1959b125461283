# Writes OUTPUT, which defines `host_digest` for FAMILIES. Each is a folder or a source below PLUGINS, without its
# extension. Its digest covers COMPILER, the headers there that it reaches, and the source beside each of them.
cmake_minimum_required(VERSION 3.25)
foreach(family IN LISTS FAMILIES)
  file(GLOB files ${PLUGINS}/${family}.cpp ${PLUGINS}/${family}/*.cpp)
  set(waiting ${files})
  set(text ${COMPILER})
  while(waiting)
    list(POP_FRONT waiting file)
    file(SHA1 ${file} hash)
    string(APPEND text ${hash})
    file(STRINGS ${file} headers REGEX "^#include \"")
    list(TRANSFORM headers REPLACE "^#include \"(.*)\\.[a-z]+\".*" "${PLUGINS}/\\1")
    foreach(stem IN LISTS headers)
      foreach(reached IN ITEMS ${stem}.hpp ${stem}.cpp)
        if(EXISTS ${reached} AND NOT reached IN_LIST files)
          list(APPEND files ${reached})
          list(APPEND waiting ${reached})
        endif()
      endforeach()
    endforeach()
  endwhile()
  string(SHA1 digest "${text}")
  string(SUBSTRING ${digest} 0 16 digest)
  string(APPEND cases "  if (family == \"${family}\") return \"${digest}\";\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"common/host_digest.hpp\"

#include <stdexcept>

std::string strop::host_digest(std::string_view family) {
${cases}  throw std::logic_error(std::string(family) + \" is in no list of families\");
}
")
