# Installs the library, then builds and runs a copy of the example console that knows only where it was installed.
set(folder ${BUILD}/outside)
file(REMOVE_RECURSE ${folder})
file(COPY ${EXAMPLE} DESTINATION ${folder})

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${folder} COMMAND_ERROR_IS_FATAL ANY)
endfunction()
run(${CMAKE_COMMAND} --install ${BUILD} --prefix prefix)
run(${CMAKE_COMMAND} -S console -B build -DCMAKE_PREFIX_PATH=${folder}/prefix -DCMAKE_CXX_COMPILER=${COMPILER})
run(${CMAKE_COMMAND} --build build)

string(REPEAT "x" 900 grey_frames)
file(WRITE ${folder}/frames.rgb ${grey_frames})
execute_process(COMMAND ${folder}/build/console ${MODEL} 10 10 INPUT_FILE ${folder}/frames.rgb
                OUTPUT_VARIABLE printed COMMAND_ERROR_IS_FATAL ANY)
if(NOT printed MATCHES "frame 2: no-signal")
  message(FATAL_ERROR "The console printed: ${printed}")
endif()
