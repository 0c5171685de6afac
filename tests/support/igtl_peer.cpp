// The other end for test_igtl.py, on the OpenIGTLink library. It obeys standard input, and prints a line for each:
//
//     connect PORT | listen | accept | close
//     send FILE WIDTH HEIGHT DEVICE SECONDS FRACTION REPEATS   RGB; each repeat is a second later
//     half FILE WIDTH HEIGHT DEVICE SECONDS FRACTION REPEATS   only half of the message
//     receive                                                  as JSON, once its checksum has passed
#include <igtlClientSocket.h>
#include <igtlImageMessage.h>
#include <igtlPolyDataMessage.h>
#include <igtlServerSocket.h>
#include <igtlStringMessage.h>
#include <igtlTransformMessage.h>

#include <fstream>
#include <iomanip>
#include <iostream>

static igtl::ClientSocket::Pointer connection;

static bool send_images(bool half) {
    std::string path, device;
    int width, height, repeats;
    unsigned seconds, fraction;
    std::cin >> path >> width >> height >> device >> seconds >> fraction >> repeats;
    auto image = igtl::ImageMessage::New();
    image->SetDimensions(width, height, 1);
    image->SetNumComponents(3);
    image->SetScalarTypeToUint8();
    image->SetSpacing(0.5, 0.25, 1);
    image->SetOrigin(100, 200, 7);
    image->SetDeviceName(device.c_str());
    image->AllocateScalars();
    std::ifstream(path).read(static_cast<char *>(image->GetScalarPointer()), image->GetImageSize());
    for (int repeat = 0; repeat < repeats; repeat++) {
        image->SetTimeStamp(seconds + repeat, fraction);
        image->Pack();
        if (!connection->Send(image->GetPackPointer(), image->GetPackSize() / (half ? 2 : 1))) return false;
    }
    return true;
}

template <typename Message>
static typename Message::Pointer body(igtl::MessageHeader *header) {
    auto message = Message::New();
    message->SetMessageHeader(header);
    message->AllocatePack();
    connection->Receive(message->GetPackBodyPointer(), message->GetPackBodySize());
    if (!(message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) throw std::runtime_error("a damaged message");
    return message;
}

static void print_lines(igtl::PolyDataMessage::Pointer shapes) {
    std::cout << "[";
    for (unsigned line = 0; shapes->GetLines() && line < shapes->GetLines()->GetNumberOfCells(); line++) {
        std::list<igtlUint32> points;
        shapes->GetLines()->GetCell(line, points);
        const char *separator = line ? ", [" : "[";
        for (igtlUint32 point : points) {
            float x, y, z;
            shapes->GetPoints()->GetPoint(point, x, y, z);
            std::cout << separator << "[" << x << ", " << y << ", " << z << "]";
            separator = ", ";
        }
        std::cout << "]";
    }
    std::cout << "]";
}

static void receive() {
    auto header = igtl::MessageHeader::New();
    header->InitPack();
    connection->SetReceiveTimeout(60000);
    if (connection->Receive(header->GetPackPointer(), header->GetPackSize()) != header->GetPackSize())
        throw std::runtime_error("no message came");
    header->Unpack();
    unsigned seconds, fraction;
    header->GetTimeStamp(&seconds, &fraction);
    const std::string type = header->GetDeviceType();
    std::cout << "[" << std::quoted(header->GetDeviceName()) << ", [" << seconds << ", " << fraction << "], ";
    if (type == "STRING") {
        std::cout << std::quoted(body<igtl::StringMessage>(header)->GetString());
    } else if (type == "TRANSFORM") {
        float centre[3];
        body<igtl::TransformMessage>(header)->GetPosition(centre);
        std::cout << "[" << centre[0] << ", " << centre[1] << "]";
    } else {
        print_lines(body<igtl::PolyDataMessage>(header));
    }
    std::cout << "]";
}

int main() {
    auto server = igtl::ServerSocket::New();
    for (std::string command; std::cin >> command; std::cout << std::endl) {
        if (command == "connect") {
            int port;
            std::cin >> port;
            connection = igtl::ClientSocket::New();
            std::cout << (connection->ConnectToServer("127.0.0.1", port) == 0);
        } else if (command == "listen") {
            server->CreateServer(0);
            std::cout << server->GetServerPort();
        } else if (command == "accept") {
            connection = server->WaitForConnection(60000);
            std::cout << connection.IsNotNull();
        } else if (command == "close") {
            connection->CloseSocket();
            std::cout << 1;
        } else if (command == "receive") {
            receive();
        } else {
            std::cout << send_images(command == "half");
        }
    }
}
