// Finding an RTL8139 network card on the PCI bus, and sending and receiving frames: ARP. Needs --nic rtl8139.
#include "io.h"
#include "irq.h"
#include "string.h"
#include "vga.h"

enum { PCI_ADDRESS = 0xCF8, PCI_DATA = 0xCFC, PCI_ID = 0, PCI_COMMAND = 4, PCI_BAR0 = 0x10, PCI_IRQ = 0x3C };
enum { IO_AND_BUS_MASTER = 0x05 };
#define RTL8139_ID 0x813910EC // the device, then the vendor
// The card's registers, from its I/O base.
enum { TX_STATUS = 0x10, TX_ADDRESS = 0x20, RX_START = 0x30, COMMAND = 0x37, RX_READ = 0x38, IRQ_MASK = 0x3C, IRQ_STATUS = 0x3E, RX_CONFIG = 0x44 };
enum { RESET = 0x10, RX_AND_TX_ON = 0x0C, RX_EMPTY = 0x01, RX_OK = 0x01, TX_COPIED = 0x2000 };
enum { OWN_AND_BROADCAST = 0x0A, NO_WRAP = 0x80, RING = 8192, MIN_FRAME = 60 };
enum { TYPE_IPV4 = 0x0800, TYPE_ARP = 0x0806, ARP_REQUEST = 1, ARP_REPLY = 2 };
#define NET16 __builtin_bswap16 // the network puts the high byte first

struct __attribute__((packed)) arp_frame {
    uint8_t to[6], from[6];
    uint16_t type, hardware, protocol;
    uint8_t mac_size, ip_size;
    uint16_t operation;
    uint8_t sender_mac[6], sender_ip[4], target_mac[6], target_ip[4];
};

static const uint8_t my_ip[4] = {10, 0, 2, 15}, peer_ip[4] = {10, 0, 2, 2};
static uint8_t my_mac[6], ring[RING + 2048]; // with NO_WRAP, the last frame runs on past the ring's end
static int io;

// Chooses a register of a device on bus 0, which PCI_DATA then reads or writes.
static int pci(int device, int offset) {
    outl(PCI_ADDRESS, 1u << 31 | device << 11 | offset);
    return PCI_DATA;
}

static void send(const void *frame, int length) {
    static uint8_t buffer[1536] __attribute__((aligned(4)));
    static int slot; // the four transmit slots must be used in turn
    memcpy(memset(buffer, 0, MIN_FRAME), frame, length);
    outl(io + TX_ADDRESS + 4 * slot, (uintptr_t)buffer); // a physical address
    outl(io + TX_STATUS + 4 * slot, length < MIN_FRAME ? MIN_FRAME : length);
    while (!(inl(io + TX_STATUS + 4 * slot) & TX_COPIED)) {}
    slot = (slot + 1) % 4;
}

static void send_arp(int operation, const void *mac, const void *ip) {
    struct arp_frame arp = {.type = NET16(TYPE_ARP), NET16(1), NET16(TYPE_IPV4), 6, 4, NET16(operation)};
    memcpy(arp.to, memcpy(arp.target_mac, mac, 6), 6);
    memcpy(arp.from, memcpy(arp.sender_mac, my_mac, 6), 6);
    memcpy(arp.sender_ip, my_ip, 4);
    memcpy(arp.target_ip, ip, 4);
    send(&arp, sizeof arp);
}

static void on_frame(void *frame, int length) {
    struct arp_frame *arp = frame;
    if (length < (int)sizeof *arp || arp->type != NET16(TYPE_ARP) || memcmp(arp->target_ip, my_ip, 4)) return;
    if (arp->operation == NET16(ARP_REQUEST)) send_arp(ARP_REPLY, arp->sender_mac, arp->sender_ip);
    else for (int i = 0; i < 6; i++) vga_printf(i ? ":%02x" : "the peer is at %02x", arp->sender_mac[i]);
}

// In the ring, each frame follows a status word and a length word, which counts a 4-byte CRC at the end.
static void on_card(void) {
    static int offset;
    outw(io + IRQ_STATUS, RX_OK); // writing a bit clears it
    while (!(inb(io + COMMAND) & RX_EMPTY)) {
        int length = ring[offset + 2] | ring[offset + 3] << 8;
        on_frame(ring + offset + 4, length - 4);
        offset = ((offset + 4 + length + 3) & -4) % RING;
        outw(io + RX_READ, offset - 16); // the card adds 16
    }
}

void kernel_main(void) {
    int device = 0;
    while (inl(pci(device, PCI_ID)) != RTL8139_ID)
        if (++device == 32) return vga_print("no RTL8139");
    outw(pci(device, PCI_COMMAND), IO_AND_BUS_MASTER); // without bus mastering the card cannot reach memory
    io = inl(pci(device, PCI_BAR0)) & -4;

    outb(io + COMMAND, RESET);
    while (inb(io + COMMAND) & RESET) {}
    for (int i = 0; i < 6; i++) my_mac[i] = inb(io + i);
    outl(io + RX_START, (uintptr_t)ring);
    outb(io + COMMAND, RX_AND_TX_ON);
    outl(io + RX_CONFIG, OWN_AND_BROADCAST | NO_WRAP);
    outw(io + IRQ_MASK, RX_OK);

    send_arp(ARP_REQUEST, "\xFF\xFF\xFF\xFF\xFF\xFF", peer_ip);
    irq_install(inb(pci(device, PCI_IRQ)), on_card);
    for (;;) __asm__ volatile("hlt");
}
