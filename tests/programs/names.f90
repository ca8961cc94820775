module ocean
  implicit none
contains
  subroutine advect(total)
    real(8), intent(inout) :: total
    integer :: i
    do i = 1, 30000000
      total = total * 0.5d0 + 1.0d0 / i
    end do
  end subroutine advect
end module ocean

subroutine diffuse(total)
  implicit none
  real(8), intent(inout) :: total
  integer :: i
  do i = 1, 30000000
    total = total * 0.25d0 + 1.0d0 / i
  end do
end subroutine diffuse

program names
  use ocean
  implicit none
  real(8) :: total = 0
  call advect(total)
  call diffuse(total)
  print *, total
end program names
