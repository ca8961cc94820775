program units
  implicit none
  real(8) :: field(20000) = 1
  integer :: i
  open (10, file='formatted')
  do i = 1, 5000
    write (10, *) i, field(i)
  end do
  close (10)
  open (11, file='unformatted', form='unformatted')
  write (11) field
  rewind (11)
  read (11) field
  close (11)
end program units
