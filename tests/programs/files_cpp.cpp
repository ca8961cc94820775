#include <fstream>
#include <string>

int main()
{
    std::ofstream out("numbers");
    for (int i = 0; i < 50000; i++)
        out << i << ' ';
    out << std::string(100000, 'x');
    out.close();
    std::ifstream in("numbers");
    for (int number = 0; in >> number;) {
    }
}
