# Laid out as CubeMX writes a CMake project. Only the three lines under "Trackers" are added to such a file.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_LIST_DIR}/cmake/gcc-arm-none-eabi.cmake")
project(two_eyes C)

add_executable(two_eyes Core/Src/main.c Core/Src/camera.c Core/Src/startup.c)
target_include_directories(two_eyes PRIVATE Core/Inc ../fake_camera)
target_link_options(two_eyes PRIVATE -T "${CMAKE_CURRENT_LIST_DIR}/qemu.ld")

# Trackers
include(Middlewares/left/left.cmake)
include(Middlewares/right/right.cmake)
target_link_libraries(two_eyes PRIVATE left_tracker right_tracker)
